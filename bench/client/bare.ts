// The least that a client can do: node:http with keep-alive, and no checks, retries or decoding of results.
import { Agent, request } from "node:http";
import { byHand, type Post, poolSizes } from "./by-hand.js";
import { work } from "./work.js";

await work((baseUrl, trains) => {
  const { hostname, port } = new URL(baseUrl);
  const [submissions, polls] = poolSizes(trains).map((maxSockets) => new Agent({ keepAlive: true, maxSockets }));
  const post: Post = (route, body, headers) =>
    new Promise((resolve, reject) => {
      const agent = route === "retrieve_future" ? polls : submissions;
      const options = { hostname, port, path: `/api/v1/${route}`, method: "POST", headers, agent };
      request(options, (response) => {
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk)).on("end", () => resolve(Buffer.concat(chunks)));
      })
        .on("error", reject)
        .end(body instanceof Uint8Array ? body : JSON.stringify(body));
    });
  return byHand(post, trains);
});
