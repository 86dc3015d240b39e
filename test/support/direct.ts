import { App } from "../../src/local/app.js";

/** A `fetch` that hands each request to `app.answer`. */
export const fetchFrom =
  (app) =>
  async (url, { method, headers, body, signal }) => {
    const answer = await app.answer({ method, url: new URL(url), headers, body: body ?? new Uint8Array(), signal });
    if (!answer) throw new TypeError("fetch failed");
    const broken = () => new ReadableStream({ pull: (controller) => controller.error(new TypeError("terminated")) });
    return new Response(answer.status === 204 ? null : answer.cut ? broken() : answer.body, answer);
  };

/** A local server without sockets, behind a `fetch`, so that nothing but the virtual clock decides what happens when. */
export function directServer(options = {}) {
  const apiKey = "tml-direct-key";
  const app = new App(apiKey, options);
  return { baseUrl: "http://127.0.0.1:1", apiKey, fetch: fetchFrom(app), state: app.state };
}
