"""MONAI Label's own login, against a stand-in for a Keycloak realm."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from fastapi import HTTPException
from monailabel.config import settings

from nextslice.server.auth.logins import Logins, User

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))


def token(key=KEY, seconds=600):
    claims = {"preferred_username": "ann", "realm_access": {"roles": ["monailabel-user"]}}
    return jwt.encode(claims | {"exp": time.time() + seconds}, key, "RS256")


class Realm(BaseHTTPRequestHandler):
    def do_GET(self):
        pem = KEY.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        key = "".join(pem.decode().splitlines()[1:-1])
        self.reply(200, public_key=key, token_endpoint=f"http://127.0.0.1:{self.server.server_port}/token")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        self.reply(200 if form["password"] == ["right"] else 401, access_token=token())

    def reply(self, code, **body):
        self.send_response(code)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_a_realms_tokens_are_verified(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Realm) as realm:
        threading.Thread(target=realm.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(settings, "MONAI_LABEL_AUTH_ENABLE", True)
        monkeypatch.setattr(settings, "MONAI_LABEL_AUTH_REALM_URI", f"http://127.0.0.1:{realm.server_port}")
        logins = Logins(tmp_path)
        assert logins.are_required
        assert logins.user(logins.log_in("ann", "right", peer="")) == User("ann", frozenset({"monailabel-user"}))
        assert [logins.user(bad) for bad in (token(OTHER_KEY), token(seconds=-9), "junk")] == [None] * 3
        with pytest.raises(HTTPException, match="wrong"):
            logins.log_in("ann", "guess", peer="")
        realm.shutdown()
