import { BlockList, isIP } from "node:net";
import { misconfigured } from "./errors.js";

/** The proxy that requests to a URL go through, if any. */
export type ProxyRule = (url: URL) => URL | undefined;

export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");

export const portOf = (url: URL): number => Number(url.port) || (url.protocol === "https:" ? 443 : 80);

export function readProxyRule(env: NodeJS.ProcessEnv): ProxyRule {
  const read = (name: string): string => (env[name.toLowerCase()] ?? env[name] ?? "").trim();
  const exceptions = [
    ...read("NO_PROXY")
      .toLowerCase()
      .split(/[\s,]+/),
    "localhost",
    "127.0.0.0/8",
    "::1",
  ];
  return (url) => {
    const name = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
    const text = read(name);
    if (!text || exceptions.some((exception) => covers(exception, url))) return undefined;
    const full = text.includes("://") ? text : `http://${text}`;
    if (/^https?:/i.test(full) && URL.canParse(full)) return new URL(full);
    throw misconfigured(`${name} must be a URL that begins with http:// or https://, as in http://proxy:3128`);
  };
}

/** An exception is `*`, a domain with its subdomains, an address or a range. A domain or address may name a port. */
function covers(exception: string, url: URL): boolean {
  if (exception === "*") return true;
  const host = hostOf(url).replace(/\.$/, "");
  const [, name = exception, port] = isIP(exception) ? [] : (/^\[?(.*?)\]?(?::(\d+))?$/.exec(exception) ?? []);
  if (port && Number(port) !== portOf(url)) return false;
  const [address = "", bits] = name.split("/");
  if (!isIP(address)) return name !== "" && `.${host}`.endsWith(`.${name.replace(/^\*?\./, "")}`);
  const family = (ip: string): "ipv4" | "ipv6" => (isIP(ip) === 4 ? "ipv4" : "ipv6");
  const width = isIP(address) === 4 ? 32 : 128;
  const range = new BlockList();
  range.addSubnet(address, /^\d+$/.test(bits ?? "") ? Math.min(Number(bits), width) : width, family(address));
  return isIP(host) !== 0 && range.check(host, family(host));
}
