export { startGateway } from "./gateway.js";
export type {
  Gateway,
  GatewayConnection,
  GatewayEpisode,
  GatewayModelOptions,
  GatewayOptions,
} from "./types.js";
