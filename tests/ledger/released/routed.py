"""`cutonce`, for which the host `ads.localhost` is the local port in `ADS_PORT`."""

import os
import socket

from aiohttp import connector, resolver

from cutonce.cli import main


class Resolver(resolver.ThreadedResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        assert host == "ads.localhost"
        return await super().resolve("127.0.0.1", int(os.environ["ADS_PORT"]), family)


if __name__ == "__main__":
    connector.DefaultResolver = Resolver
    main()
