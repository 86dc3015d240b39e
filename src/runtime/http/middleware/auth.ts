import { abortable } from "../../core/abort.js";
import type { Call, Context, Layer, Reply } from "../call.js";
import type { Credentials } from "../credentials.js";

/** A bound for a server that revokes tokens faster than a queued request can use them. */
const MAX_RESENDS = 3;

/** Adds the credential and the client's own headers, and after a 401 sends again with a fresh credential. */
export const auth =
  (credentials: Credentials, clientHeaders: Readonly<Record<string, string>>): Layer =>
  (next) => {
    let lastAccepted: string | undefined;
    const headersWith = (key: string, call: Call): Call["headers"] =>
      Object.assign({ "x-api-key": key }, clientHeaders, call.headers);

    async function send(first: string | Promise<string>, call: Call, context: Context): Promise<Reply> {
      let pending = first;
      for (let resends = 0; ; resends++) {
        let key = typeof pending === "string" ? pending : await abortable(pending, call.signal);
        const headers = headersWith(key, call);
        if (context.operation.rawCredential || headers["x-api-key"] !== key) return next({ ...call, headers }, context);
        context.restamp = (waiting) => {
          // After a redirect to another origin there is no credential to replace.
          if (waiting.headers["x-api-key"] !== key || !credentials.newest || credentials.newest === key) return waiting;
          key = credentials.newest;
          return { ...waiting, headers: { ...waiting.headers, "x-api-key": key } };
        };
        const reply = await next({ ...call, headers }, context);
        if (reply.status !== 401) {
          lastAccepted = key;
          return reply;
        }
        // A fresh credential that has never worked is a real refusal. One that has worked was revoked meanwhile.
        if (resends >= (key === lastAccepted ? MAX_RESENDS : 1)) return reply;
        pending = credentials.replace(key);
        context.attempts++;
      }
    }

    return (call, context) => {
      const key = context.operation.rawCredential ? credentials.raw() : credentials.current();
      return typeof key === "string" && !credentials.renewable
        ? next({ ...call, headers: headersWith(key, call) }, context)
        : send(key, call, context);
    };
  };
