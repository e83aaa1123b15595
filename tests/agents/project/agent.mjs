// A coding agent on the Vercel AI SDK. Its address is in its source, and it sends with Node's own fetch.
import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as Stdio } from "@ai-sdk/mcp/mcp-stdio";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = createOpenAICompatible({
  name: "local",
  baseURL: "http://127.0.0.1:8000/v1",
  apiKey: process.env.OPENAI_API_KEY,
  includeUsage: true,
});
const server = fileURLToPath(new URL("docs_server.mjs", import.meta.url));
const docs = await createMCPClient({ transport: new Stdio({ command: "node", args: [server] }) });
const { search, log } = await docs.tools();

const result = streamText({
  model: provider("gpt-4o-mini"),
  system: `Use absolute paths.\nWorking Directory: ${process.cwd()}\n`,
  prompt: process.argv[2],
  stopWhen: stepCountIs(20),
  tools: {
    docs__search: search,
    docs__log: log,
    read: tool({
      inputSchema: z.object({ path: z.string() }),
      execute: ({ path }) => readFile(path, "utf8"),
    }),
    editor: tool({
      inputSchema: z.object({ path: z.string(), old_text: z.string(), new_text: z.string() }),
      execute: async ({ path, old_text, new_text }) => {
        await writeFile(path, (await readFile(path, "utf8")).replace(old_text, new_text));
        return { success: true, result: `Edited ${path}` };
      },
    }),
  },
});
console.log(await result.text);
await docs.close();
