@echo off
rem Runs a command in the project's own environment, which it first sets up if need be:
rem   .\run.cmd nextslice demo
rem This file only finds a Python for packaging\launcher.py. On Linux and macOS, run does.
setlocal
set interpreter="%~dp0.venv\Scripts\python.exe"
if exist %interpreter% goto launch
set interpreter="%PYTHON%"
if defined PYTHON goto launch
set interpreter=uv run --no-project --python 3 python
uv --version > nul 2>&1
if not errorlevel 1 goto launch
set interpreter=py -3
py -3 --version > nul 2>&1
if not errorlevel 1 goto launch
set interpreter=python
python --version > nul 2>&1
if not errorlevel 1 goto launch
echo Install uv, which then fetches all the rest: https://docs.astral.sh/uv/getting-started/installation/ 1>&2
exit /b 1

:launch
%interpreter% "%~dp0packaging\launcher.py" %*
exit /b %errorlevel%
