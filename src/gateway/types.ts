import type { ChatOptions, ChatTurn } from "../chat/index.js";
import type { SamplingClient } from "../index.js";

/** How the requests of an episode, or those for the gateway's own sampler, are answered. */
export interface GatewayModelOptions extends Omit<ChatOptions, "record" | "signal"> {
  /** Used where a request's own settings are not. `max_tokens` is also the most that a request gets. */
  sampling_params?:
    | {
        max_tokens?: number | undefined;
        temperature?: number | undefined;
        top_p?: number | undefined;
        top_k?: number | undefined;
      }
    | undefined;
  /**
   * When a reply that comes back as history is continued as its sampled ids. Defaults to `"always"` in an episode.
   * `"auto"` follows the model's template where that rewrites the reply, and is the default when serving.
   */
  reuseTokens?: ChatOptions["reuseTokens"];
  /** Whether a request's `temperature`, `top_p`, `top_k` and `seed` apply. Defaults to false in an episode, else true. */
  clientSampling?: boolean | undefined;
  /** Request fields to drop instead of refusing them, such as `"response_format"` or `"text.format"`. */
  ignoreFields?: readonly string[] | undefined;
  /** Called with the cause whenever a request with this key gets an error reply. */
  onError?: ((error: Error) => unknown) | undefined;
}

/** The settings of a gateway. Those of `GatewayModelOptions` apply to `sampler` only, and not to episodes. */
export interface GatewayOptions extends GatewayModelOptions {
  /** A model to serve without recording. */
  sampler?: SamplingClient | undefined;
  /** The key for `sampler`. Defaults to a random one. */
  apiKey?: string | undefined;
  /** The address to listen on. Defaults to 127.0.0.1, which only this machine can reach. The gateway has no TLS. */
  host?: string | undefined;
  /** The port to listen on. Defaults to a free one. */
  port?: number | undefined;
  /** The largest request, including the history that it refers to by id. Defaults to 33,554,432 (32 MiB). */
  maxBodyBytes?: number | undefined;
}

/** What a client needs to reach a model through the gateway. */
export interface GatewayConnection {
  /** For `new OpenAI(…)`, and other clients of Chat Completions or Responses. */
  readonly openai: { baseURL: string; apiKey: string };
  /** For `new Anthropic(…)`. As that client expects, the URL has no `/v1`. */
  readonly anthropic: { baseURL: string; apiKey: string };
  /** The same, as variables to add to the environment of a child process. */
  readonly env: Record<"OPENAI_BASE_URL" | "OPENAI_API_KEY" | "ANTHROPIC_BASE_URL" | "ANTHROPIC_API_KEY", string>;
}

/** One recorded run of an agent, with a key of its own. */
export interface GatewayEpisode extends GatewayConnection, Disposable {
  /** Each reply that was sent to the agent, with its exact tokens. The list is kept when the episode closes. */
  readonly turns: readonly ChatTurn[];
  /** Revokes the key and cancels samples that are under way. */
  close(): void;
}

/** A running gateway. It keeps the process alive until it is closed. */
export interface Gateway extends AsyncDisposable {
  /** Opens an episode whose requests are answered by `sampler`. */
  record(sampler: SamplingClient, options?: GatewayModelOptions): GatewayEpisode;
  /** Closes every episode, stops the server and cuts its connections. The samplers stay open. */
  close(): Promise<void>;
}
