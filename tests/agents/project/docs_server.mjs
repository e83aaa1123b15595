// A stdio MCP server whose tools fetch from the docs site.
import { createInterface } from "node:readline";

const get = async (path) => (await fetch(`http://127.0.0.1:9000${path}`)).text();
const tools = {
  search: (query) => get(`/search?q=${encodeURIComponent(query)}`),
  log: async (query) => (await get(`/log?q=${encodeURIComponent(query)}`)).slice(0, 2000),
};
const inputSchema = { type: "object", properties: { query: { type: "string" } }, required: ["query"] };
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "docs", version: "1" },
  }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema })) }),
  "tools/call": async (call) => ({
    content: [{ type: "text", text: await tools[call.name](call.arguments.query) }],
  }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const answer = methods[method]
    ? { result: await methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
