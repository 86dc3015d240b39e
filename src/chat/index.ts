export { formatForModel } from "./models.js";
export { createRenderer } from "./renderer.js";
export type {
  ChatFormat,
  ChatMessage,
  ChatTool,
  ChatToolCall,
  ParsedReply,
  Renderer,
  RendererOptions,
  TrainingExample,
} from "./types.js";
