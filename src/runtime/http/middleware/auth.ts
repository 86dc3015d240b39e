import { abortable } from "../../core/abort.js";
import type { AuthorizedHandler, Call, Context, Handler, Reply } from "../call.js";
import type { Credentials } from "../credentials.js";

/** A limit for a server that revokes tokens faster than a queued request can use them. */
const MAX_RESENDS = 3;

/** Adds the credential and the client's headers. After a 401 it sends the call again with a new credential. */
export function auth(
  next: AuthorizedHandler,
  credentials: Credentials,
  clientHeaders: Readonly<Record<string, string>>,
): Handler<Reply> {
  let lastAccepted: string | undefined;
  const newestToken = (): string | undefined => credentials.newest;
  const headersWith = (key: string, call: Call): Call["headers"] =>
    Object.assign({ "x-api-key": key }, clientHeaders, call.headers);

  async function sendRenewing(first: string | Promise<string>, call: Call, context: Context): Promise<Reply> {
    let pending = first;
    for (let resends = 0; ; resends++) {
      const key = typeof pending === "string" ? pending : await abortable(pending, call.signal);
      const headers = headersWith(key, call);
      if (context.operation.rawCredential || headers["x-api-key"] !== key) return next({ ...call, headers }, context);
      const { sentToken = key, ...reply } = await next({ newestToken, ...call, headers }, context);
      if (reply.status !== 401) {
        lastAccepted = sentToken;
        return reply;
      }
      // A new credential that has never worked is really invalid. One that has worked was revoked in the meantime.
      if (resends >= (sentToken === lastAccepted ? MAX_RESENDS : 1)) return reply;
      pending = credentials.replace(sentToken);
      context.attempts++;
    }
  }

  return (call, context) => {
    const key = context.operation.rawCredential ? credentials.raw() : credentials.current();
    return typeof key === "string" && !credentials.renewable
      ? next({ ...call, headers: headersWith(key, call) }, context)
      : sendRenewing(key, call, context);
  };
}
