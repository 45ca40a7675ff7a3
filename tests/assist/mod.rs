//! `mcp`, `rpc`, `plan` and `auto`.
