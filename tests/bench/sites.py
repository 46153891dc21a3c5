"""Web sites on many loopback addresses: nginx where speed counts, and a scripted one that answers late."""

import asyncio
import collections
import contextlib
import gzip
import random
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from rig import HOSTS, Service, free_port, is_listening, need, output

LAST_WORDS = "the-page-ends-here"
PAGE_BYTES = {"page.html": 50_000, "big.html": 4_000_000}
WORDS = ["oak", "linen", "café", "table", "lamp", "größe", "shelf", "wool", "blue", "folding", "chair", "set", "glass"]


def catalogue(size: int) -> bytes:
    """Markup with quotes, line ends and some non-ASCII text, varied enough to compress as real pages do."""
    dice, page = random.Random(size), bytearray(b"<!doctype html><title>Catalogue</title><ul>\n")
    while len(page) < size:
        name, number = " ".join(dice.choices(WORDS, k=4)), dice.randrange(10**6)
        page += f'<li class="offer"><a href="/p/{number}">{name}</a> <b>{number % 997},90 €</b></li>\n'.encode()
    return bytes(page) + f"</ul>{LAST_WORDS}".encode()


def manual_pages(root: Path) -> list[Path]:
    """Ten real pages of Python's manual, as Debian ships it. Each gains links to all ten, and a last heading."""
    need("python3-doc")
    library = Path("/usr/share/doc/python3/html/library")
    modules = ["csv", "gzip", "hashlib", "itertools", "json", "queue", "random", "string", "tempfile", "time"]
    pages = [root / f"chapter-{module}.html" for module in modules]
    links = "".join(f'<a href="{page.name}">{page.stem}</a>' for page in pages)
    for module, page in zip(modules, pages, strict=True):
        text = (library / f"{module}.html").read_text(encoding="utf-8")
        page.write_text(text.replace("</body>", f"{links}<h2>{LAST_WORDS}</h2></body>"), encoding="utf-8")
    return pages


@dataclass
class Nginx:
    root: Path
    port: int
    certificate: Path | None

    def url(self, host: str, path: str) -> str:
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}/{path}"


@contextlib.contextmanager
def nginx(folder: Path, *, secure: bool = False, hosts: Sequence[str] = HOSTS) -> Iterator[Nginx]:
    """A secure one has pages only in gzip, so a client that does not ask for it fails."""
    need("nginx-light", "openssl")
    root = folder / "site"
    site = Nginx(root, free_port(), folder / "site.pem" if secure else None)
    root.mkdir()
    (root / "robots.txt").write_text("User-agent: *\nDisallow: /cart\n")
    for name, size in PAGE_BYTES.items():
        (root / f"{name}{'.gz' * secure}").write_bytes(gzip.compress(catalogue(size)) if secure else catalogue(size))
    server = [f"listen {host}:{site.port}{' ssl' * secure};" for host in hosts]
    if secure:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "site.key"]
        names = ",".join(f"IP:{host}" for host in hosts)
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=critical,CA:FALSE"]
        output(["openssl", "req", "-x509", "-subj", "/CN=site", "-out", "site.pem", *key, *extensions], cwd=folder)
        server += ["ssl_certificate site.pem; ssl_certificate_key site.key; ssl_protocols TLSv1.3; gzip_static on;"]
    # The built-in places are closed to an ordinary user.
    places = [f"{kind}_temp_path {folder}/nginx;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]]
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid;
        events {{ worker_connections {5 * len(hosts)}; }}
        http {{ access_log off; sendfile on; charset utf-8; {" ".join(places)}
            types {{ text/html html; application/json json; text/xml xml; }}
            server {{ root {root}; {" ".join(server)} }} }}""")
    command = ["nginx", "-e", "stderr", "-c", str(folder / "nginx.conf")]
    with Service(command, folder / "nginx.log", lambda: is_listening(hosts[-1], site.port)):
        yield site


class SlowSite:
    """Answers after `latency` seconds, or as many as the query's `wait` says, and counts each request's target."""

    def __init__(self, latency: float, page: bytes = LAST_WORDS.encode()) -> None:
        self.latency, self.page, self.port = latency, page, free_port()
        self.seen: collections.Counter[str] = collections.Counter()
        loop = asyncio.new_event_loop()
        self.server = loop.run_until_complete(asyncio.start_server(self.serve, HOSTS, self.port))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def url(self, host: str, path: str) -> str:
        return f"http://{host}:{self.port}/{path}"

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Requests have no body."""
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                target = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                self.seen[target] += 1
                await asyncio.sleep(float(parse_qs(urlsplit(target).query).get("wait", [self.latency])[0]))
                body = b"User-agent: *\nDisallow: /cart\n" if target == "/robots.txt" else self.page
                head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: {len(body)}\r\n\r\n"
                writer.write(head.encode() + body)
