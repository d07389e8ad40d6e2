"""A toolcrib hook that masks secrets and card numbers in arguments and results.

Run it with `python3 mask.py [PORT]`. It needs only Python 3.11.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The start of a word, also after an escape such as the `\n` of JSON within a text.
START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
SECRET = re.compile(
    START
    + r"""(?:
      (?:AKIA|ASIA)[A-Z0-9]{16}\b                   # the id of an AWS key
    | (?:gh[pousr]_|github_pat_|glpat-|sk-|sk_live_|rk_live_|xox[abeprs]-|AIza)[\w-]{16,}
    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*               # a JWT
    )
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY----- (?:[^-]+|-(?!----))*+ (?:-----END\ [A-Z ]{0,20}PRIVATE\ KEY-----)?
    """,
    re.VERBOSE | re.ASCII,
)
# An AWS secret key has no form of its own, so it is known by its name: in a text, or as the key before a value.
NAMED_SECRET = re.compile(r"""(secret_?access_?key["'\s:=]{1,8})[A-Za-z0-9/+]{40}""", re.IGNORECASE)
SECRET_KEY = re.compile(r'secret_?access_?key"\s*:\s*$', re.IGNORECASE)
# Digits in one run or in the groups in which cards are printed, and not part of a word or a fraction.
DIGITS = re.compile(
    START + r"(?<!\d\.)(?:\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\w|[.-]\d)", re.ASCII
)
# The prefixes and lengths of Visa, Mastercard, American Express, Diners Club, JCB, Discover and UnionPay.
NETWORK = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
# A string or a number of a JSON text.
TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')
# These hold base64, in which a match would be chance and a mask would break the file.
BINARY = re.compile(r'"(?:data|blob)":\s*$')
BASE64 = re.compile(r'"[A-Za-z0-9+/]{200,}={0,2}"')


def is_card(number: str) -> bool:
    """Every card number passes the Luhn formula, and nine in ten other numbers fail it."""
    digits = re.sub("[ -]", "", number)
    if not NETWORK.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(value, 10)) for value in doubled) % 10 == 0


def mask_text(text: str) -> str:
    text = NAMED_SECRET.sub(r"\1[secret]", SECRET.sub("[secret]", text))
    return DIGITS.sub(lambda found: "[card]" if is_card(found[0]) else found[0], text)


def mask_token(found: re.Match[str]) -> str:
    token, before = found[0], found.string[max(0, found.start() - 32) : found.start()]
    if not token.startswith('"'):
        return '"[card]"' if token.isdigit() and is_card(token) else token
    if BINARY.search(before) and BASE64.fullmatch(token):
        return token
    text = json.loads(token)
    masked = "[secret]" if SECRET_KEY.search(before) else mask_text(text)
    return token if masked == text else json.dumps(masked)


def decide(request: str) -> str:
    """Answer one request. It edits the JSON as text, so that every other number keeps its digits."""
    masked = TOKEN.sub(mask_token, request)
    if masked == request:
        return '{"action": "allow"}'
    # The gateway reads `arguments` or `result`, as the phase has it, and ignores the rest.
    return '{"action": "replace", ' + masked.lstrip().removeprefix("{")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        answer = decide(self.rfile.read(int(self.headers["Content-Length"])).decode()).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing. The gateway's audit log says which calls were changed."""


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 9100), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
