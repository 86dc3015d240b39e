import { type Config, VERSION } from "../../core/config.js";
import type { Events } from "../../core/events.js";
import type { AuthorizedHandler, Handler } from "../call.js";
import type { Credentials } from "../credentials.js";
import { auth } from "./auth.js";
import { validate } from "./decode.js";
import { redirect } from "./redirect.js";
import { retry } from "./retry.js";
import { telemetry } from "./telemetry.js";
import { tracing } from "./tracing.js";
import { userMiddleware } from "./user.js";

/**
 * Wraps `routing`, which sends one attempt through the pool of its operation, in the other layers. They are listed from
 * the network outwards: a call passes through them from last to first, and its reply from first to last.
 */
export function withMiddleware(
  routing: AuthorizedHandler,
  config: Config,
  credentials: Credentials,
  events: Events,
): Handler {
  const headers = { accept: "application/json", "user-agent": `tinkex/${VERSION}`, ...config.headers };
  const redirected = redirect(routing);
  // Outside redirect, which removes the credential for other origins, and inside retry, so each attempt has a valid token.
  const authorized = auth(redirected, credentials, headers);
  const retried = retry(authorized, events);
  const customized = userMiddleware(retried, config.middleware);
  // Outside the user's middleware, which may replace the reply.
  const validated = validate(customized);
  // Outermost, so that a call has one span and one pair of events, however many attempts it takes.
  return telemetry(tracing(validated), events);
}
