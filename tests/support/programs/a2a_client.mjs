// The JavaScript A2A SDK as a client: `a2a_client.mjs SDK_FOLDER URL BINDING TOKEN`. It prints what it saw.
import { pathToFileURL } from "node:url";

const [sdk, url, binding, token] = process.argv.slice(2);
const { SendMessageRequest, StreamResponse, Task } = await import(pathToFileURL(`${sdk}/dist/index.js`));
const { ClientFactory, ClientFactoryOptions } = await import(pathToFileURL(`${sdk}/dist/client/index.js`));

const options = ClientFactoryOptions.createFrom(ClientFactoryOptions.default, { preferredTransports: [binding] });
const client = await new ClientFactory(options).createFromUrl(url);
const signed = { serviceParameters: { Authorization: `Bearer ${token}` } };
const request = (text, fields) =>
  SendMessageRequest.fromJSON({
    message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], ...fields },
  });
const say = async (text, fields) => Task.toJSON(await client.sendMessage(request(text, fields), signed));

const first = await say("hello");
const streamed = [];
for await (const event of client.sendMessageStream(request("ask", { contextId: first.contextId }), signed)) {
  streamed.push(StreamResponse.toJSON(event));
}
const answered = await say("Blue", { taskId: streamed[0].task.id });
const cancelled = Task.toJSON(await client.cancelTask({ id: (await say("ask")).id }, signed));
const missing = await client.getTask({ id: "nothing" }, signed).catch((error) => error.name);
const { name } = await client.getAgentCard();
const transport = client.transport.protocolName;
console.log(JSON.stringify({ name, transport, first, streamed, answered, cancelled, missing }));
