// The part of undici that scripts/build.ts copies into the package. Its index would also set the global dispatcher.
import request from "undici/lib/api/api-request.js";
import Client from "undici/lib/dispatcher/client.js";

Client.prototype.request = request;

export { Client };
