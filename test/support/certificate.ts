import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { generate } from "selfsigned";

/** A certificate for loopback, and for a name that only the tests' own proxy knows. */
export function createCertificate() {
  const altNames = [
    { type: 7, ip: "127.0.0.1" },
    { type: 2, value: "tinker.test" },
  ];
  const extensions = [{ name: "subjectAltName", altNames }];
  return generate([{ name: "commonName", value: "tinker.test" }], { keyType: "ec", algorithm: "sha256", extensions });
}

/** Node reads NODE_EXTRA_CA_CERTS only as it starts, so the certificate has to exist before the test processes do. */
export default async function setup() {
  const folder = mkdtempSync(join(tmpdir(), "tinkex-tls-"));
  const { cert, private: key } = await createCertificate();
  // The tests that download need whatever authorities their runner added, such as a proxy's.
  const added = process.env.NODE_EXTRA_CA_CERTS;
  writeFileSync(join(folder, "cert.pem"), `${cert}\n${added ? readFileSync(added, "utf8") : ""}`);
  Object.assign(process.env, {
    NODE_EXTRA_CA_CERTS: join(folder, "cert.pem"),
    TEST_TLS: JSON.stringify({ cert, key }),
  });
  return () => rmSync(folder, { recursive: true, force: true });
}
