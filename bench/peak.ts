import { existsSync, readFileSync } from "node:fs";

const STATUS = "/proc/self/status";

/** The most memory that this process has had resident. On Linux, `maxRSS` would start from that of its parent. */
export function peakMb(): number {
  const own = existsSync(STATUS) && /VmHWM:\s*(\d+)/.exec(readFileSync(STATUS, "utf8"));
  return ((own ? Number(own[1]) : process.resourceUsage().maxRSS) * 1024) / 1e6;
}
