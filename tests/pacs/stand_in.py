"""A small DICOMweb server with faults that Orthanc cannot be made to show."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pydicom
from pydicom import Dataset

from tests.dicom_files import instances
from tests.helpers import AFFINE

PAGING = ("limit", "offset", "includefield")


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/dicom-web"
        self.series, self.fetched, self.refused = {}, [], set()
        self.busy, self.cap, self.warns, self.ignores_offset, self.on_search = 0, None, False, False, lambda: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def add(self, uid, voxels, **attributes):
        self.series[uid] = list(instances(voxels, AFFINE, uid=uid, **attributes))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, pacs = urlsplit(self.path), self.server
        query, steps = dict(parse_qsl(address.query)), address.path.split("/")
        if self.is_busy():
            return
        if steps[-1] == "series":
            keys = {key: value for key, value in query.items() if key not in PAGING}
            found = [each for each in pacs.series.values() if all(each[0].get(k) == v for k, v in keys.items())]
            self.page([row(each[0], NumberOfSeriesRelatedInstances=len(each)) for each in found], query)
            pacs.on_search()
        elif steps[-1] == "instances":
            self.page([row(each) for each in pacs.series.get(steps[-2], ())], query)
        else:
            pacs.fetched.append(steps[-1])
            body = io.BytesIO()
            for dataset in pacs.series[steps[-1]]:
                dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
                body.write(b"\r\n--x\r\nContent-Type: application/dicom\r\n\r\n" + file.getvalue())
            kind = 'multipart/related; type="application/dicom"; boundary=x'
            self.reply(200, body.getvalue() + b"\r\n--x--", {"Content-Type": kind})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        dataset = pydicom.dcmread(io.BytesIO(body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]))
        if self.is_busy():
            return
        if dataset.SeriesInstanceUID in self.server.series or dataset.PatientID in self.server.refused:
            self.reply(409)
        else:
            self.server.series[dataset.SeriesInstanceUID] = [dataset]
            self.reply(200)

    def is_busy(self):
        if is_busy := self.server.busy > 0:
            self.server.busy -= 1
            self.reply(429, headers={"Retry-After": "0"})
        return is_busy

    def page(self, rows, query):
        headers, pacs = {"Content-Type": "application/dicom+json"}, self.server
        if pacs.warns and len(rows) > pacs.cap:
            headers["Warning"] = "299 pacs: There are additional results that can be requested"
        rows = rows[: pacs.cap][0 if pacs.ignores_offset else int(query.get("offset", 0)) :]
        self.reply(200, json.dumps(rows[: int(query.get("limit", len(rows)))]).encode(), headers)

    def reply(self, code, body=b"", headers=None):
        self.send_response(code)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def row(instance, **more):
    found = Dataset()
    found.update({key: instance.get(key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")} | more)
    return found.to_json_dict()
