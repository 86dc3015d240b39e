import { getApiKeyInfo } from "../../generated/endpoints.js";
import { abortable } from "../core/abort.js";
import { hasStatus, reword } from "../core/errors.js";
import { isRecord } from "../core/validation.js";
import type { Scope } from "./calls.js";

/** Whose credential a client has. What the server does not tell is null. */
export interface Identity {
  /** The user, as the owner filters of a search take one. */
  user_urn: string | null;
  /** The user's organization. */
  org_urn: string | null;
  /** The user's address. */
  email: string | null;
}

/** A JWT says whose it is. About a plain key the server must be asked, and tells only the address. */
export async function whoami({ transport, options }: Scope): Promise<Identity> {
  const claims = claimsOf(await abortable(Promise.resolve(transport.credentials.current()), options.signal));
  const claim = (name: string): string | null =>
    ["string", "number"].includes(typeof claims[name]) ? String(claims[name]) || null : null;
  const [user_urn, org] = [claim("sub"), claim("org_id")];
  if (user_urn) return { user_urn, org_urn: org && `tml:organization:${org}`, email: claim("email") };
  const { details } = await getApiKeyInfo(transport, {}, options).catch((error: unknown) => {
    if (!hasStatus(error, 404, 405)) throw error;
    throw reword(error, "This server does not tell whose key this is: it gives out no JWTs and describes no keys.", {
      hint: undefined,
    });
  });
  return { user_urn: null, org_urn: null, email: details.user_details.email || null };
}

function claimsOf(credential: string): Record<string, unknown> {
  try {
    const claims: unknown = JSON.parse(Buffer.from(credential.split(".")[1] ?? "", "base64url").toString());
    return isRecord(claims) ? claims : {};
  } catch {
    // A plain API key is not a JWT, and has no claims.
    return {};
  }
}
