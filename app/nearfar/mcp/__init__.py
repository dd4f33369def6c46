"""The MCP door: the tools, and the server that offers them over stdio or HTTP."""
