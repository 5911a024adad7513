"""Uploads, as both providers look into them."""

from contextlib import suppress
from email import policy
from email.parser import BytesParser
from io import BytesIO

from pypdf import PdfReader

from sandbox.simulator.books import new_id
from sandbox.simulator.records import Upload
from sandbox.simulator.wire import Json

STARTS = {"pdf": b"%PDF-", "jpeg": b"\xff\xd8\xff", "png": b"\x89PNG", "tiff": (b"II*\0", b"MM\0*")}


def parse_multipart(content_type: str, body: bytes) -> Json:
    message = BytesParser(policy=policy.HTTP).parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    parts = message.iter_parts()
    return {str(part.get_param("name", header="content-disposition")): part.get_payload(decode=True) for part in parts}


def examine(content: bytes) -> Upload:
    kind = next((kind for kind, start in STARTS.items() if content.startswith(start)), "")  # type: ignore[arg-type]
    upload = Upload(id=new_id("stripe", "file"), kind=kind, size=len(content), pages=1)
    if kind == "pdf":
        with suppress(Exception):
            upload.pages = len(PdfReader(BytesIO(content)).pages)
    return upload
