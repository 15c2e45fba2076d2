"""Small files of each kind that a model can be given."""

import base64

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def pdf(pages=1, padding=0):
    kids = b"".join(b"%d 0 obj <</Type /Page /Parent 1 0 R>> endobj\n" % (2 + each) for each in range(pages))
    return b"%PDF-1.4\n1 0 obj <</Type /Pages>> endobj\n" + kids + b" " * padding + b"%%EOF\n"


def encoded(content):
    return base64.b64encode(content).decode()


def as_part(name, content, media_type="application/octet-stream"):
    return {"filename": name, "mediaType": media_type, "raw": encoded(content)}
