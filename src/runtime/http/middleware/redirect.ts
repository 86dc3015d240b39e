import { MAX_REDIRECTS, redirectOf } from "../../core/headers.js";
import type { AuthorizedHandler } from "../call.js";
import { callError } from "../failure.js";

/** Any other header may be a credential. */
const PUBLIC_HEADERS = ["accept", "content-encoding", "content-type", "user-agent"];

/** Follows redirects here, because `fetch` would send `X-API-Key` on to any origin. */
export const redirect =
  (next: AuthorizedHandler): AuthorizedHandler =>
  async (first, context) => {
    let call = first;
    for (let hops = 0; ; hops++) {
      const reply = await next(call, context);
      const { status } = reply;
      const location = redirectOf(reply);
      if (location === undefined) return reply;

      const refuse = (why: string, hint?: string): Error =>
        callError(context, `was redirected ${why}.`, { code: "api_status", status, hint });
      const target = URL.canParse(location, call.url) ? new URL(location, call.url) : undefined;
      if (target && context.operation.redirectIsReply)
        return { ...reply, headers: { ...reply.headers, location: target.href } };
      if (!target || !/^https?:$/.test(target.protocol)) throw refuse("to something that is not an HTTP URL");
      if (hops === MAX_REDIRECTS) throw refuse(`more than ${MAX_REDIRECTS} times`);
      // By convention a 301 or 302 turns a request into a GET, which would lose its body.
      if (status <= 302 && call.method !== "GET") throw refuse(`to ${target.origin}`, "Correct the base URL.");

      const { method, body } = status === 303 ? { method: "GET", body: undefined } : call;
      let headers = Object.entries(call.headers).filter(([name]) => body || !name.startsWith("content-"));
      if (target.origin !== new URL(call.url).origin) {
        if (body && context.secrets.length > 0)
          throw refuse(`to ${target.origin}, which must not receive its access token`);
        headers = headers.filter(([name]) => PUBLIC_HEADERS.includes(name));
        call = { ...call, newestToken: undefined };
      }
      call = { ...call, url: target.href, method, body, headers: Object.fromEntries(headers) };
    }
  };
