// The package's index also loads fetch, WebSocket, caches and mocks, which takes three times as long. Its version is pinned.
declare module "undici/lib/dispatcher/client.js" {
  export { Client as default } from "undici";
}
