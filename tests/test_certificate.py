from websockets.asyncio.client import connect

from tests.live import HELLO
from tracekit.replay.model.live_server import LiveServer


async def test_no_session_ticket_follows_the_handshake():
    async with LiveServer(HELLO) as server:
        url, context = server.url.replace("https", "wss"), server.certificate.client_context()
        async with connect(url, ssl=context) as socket:
            tls = socket.transport.get_extra_info("ssl_object")
            assert (tls.version(), tls.session.has_ticket) == ("TLSv1.3", False)
