import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import {
  getCheckpointArchive,
  getCheckpointArchiveByName,
  getExternalWeightsUrls,
} from "../../../generated/endpoints.js";
import { sleep } from "../../async/clock.js";
import { hasStatus, reword, TinkerError } from "../../errors.js";
import { unpack } from "../../transfer/archive.js";
import { FileNames, quoted, refused } from "../../transfer/names.js";
import { writeDirectory } from "../../transfer/target.js";
import type { Scope } from "./calls.js";
import { withExport } from "./export.js";
import { type Grant, Links } from "./links.js";
import type { DownloadCheckpointParams, DownloadedCheckpoint } from "./params.js";
import { parseTinkerPath, type TinkerPathParts } from "./path.js";

const ARCHIVE = "archive.tar";
const BUILD_WAIT_MS = 30_000;
const BUILD_ATTEMPTS = 6;

const ONLY_OTHER_KINDS = {
  sampler_weights: "Save with saveState or saveWeightsExternal, and download that.",
  weights: "If this is SkyRL, save with saveWeightsForSampler, and download that.",
};

/** One download, and the folders that it writes to. */
interface Job extends DownloadCheckpointParams {
  scope: Scope;
  scratch: string;
}

export async function downloadCheckpoint(
  scope: Scope,
  params: DownloadCheckpointParams,
): Promise<DownloadedCheckpoint> {
  const parts = parseTinkerPath(params.path);
  const target = { path: resolve(params.directory), overwrite: params.overwrite, signal: scope.options.signal };
  const files = await writeDirectory(target, async (directory, scratch) => {
    await scope.ready();
    return fetchInto({ ...params, scope, directory, scratch }, parts);
  });
  return { directory: target.path, files };
}

/**
 * The route for URLs is asked first for every kind, because its refusal shows what sort of server this is. The archive
 * route hangs on the hosted service, and an export costs a session.
 */
async function fetchInto(job: Job, parts: TinkerPathParts): Promise<string[]> {
  const { scope, path } = job;
  const { kind } = parts;
  let links: Links;
  try {
    links = await fileLinks(scope, parts);
  } catch (error) {
    if (kind === "external_weights" || !hasStatus(error, 400, 404, 405, 422, 501)) throw error;
    const remedy = ONLY_OTHER_KINDS[kind];
    if (kind === "sampler_weights" && hasStatus(error, 400, 422)) {
      throw reword(error, `This server gives out no files of sampler weights, such as ${path}. ${remedy}`);
    }
    const exportable = kind === "weights" && !hasStatus(error, 405);
    const files =
      exportable && (await withExport(scope, path, async (made) => saveAll(job, await fileLinks(scope, made))));
    if (files) return files;
    return saveArchive(job, parts).catch((failure: unknown) => {
      if (!hasStatus(failure, 404, 405, 501) || !failure.path) throw failure;
      throw reword(
        failure,
        `${path} does not exist, or this server cannot give out its kind. ${remedy} ${failure.problem}`,
      );
    });
  }
  return saveAll(job, links);
}

async function fileLinks({ transport, options }: Scope, parts: TinkerPathParts): Promise<Links> {
  const ask = (): Promise<Grant> => getExternalWeightsUrls(transport, parts, options);
  return new Links(await ask(), ask);
}

async function saveAll({ scope, path, directory, onProgress }: Job, links: Links): Promise<string[]> {
  const names = new FileNames();
  const files = links.names.map((name) => ({ name, file: join(directory, names.add(name)) }));
  if (files.length === 0) throw refused(`The server lists no files for ${path}.`);
  for (const { name, file } of files) {
    await mkdir(dirname(file), { recursive: true });
    await links.save(scope, name, file, onProgress);
  }
  return names.sorted;
}

/** The archive goes to disk first, so that its download can resume. */
async function saveArchive({ scope, directory, scratch, onProgress }: Job, parts: TinkerPathParts): Promise<string[]> {
  const ask = (): Promise<Grant> => archiveGrant(scope, parts);
  const archive = join(scratch, ARCHIVE);
  await new Links(await ask(), ask).save(scope, ARCHIVE, archive, onProgress);
  return unpack(archive, directory, scope.options.signal);
}

/** TuFT's way. Following the link would let a server choose which files of this machine are read. */
const onServersDisk = (url: string): TinkerError =>
  new TinkerError(
    `The server gave ${quoted(url)}, a link to its own disk and not an HTTP URL. Copy the checkpoint from there.`,
    { code: "invalid_response", category: "server" },
  );

async function archiveGrant({ transport, options }: Scope, parts: TinkerPathParts): Promise<Grant> {
  const { kind, ...bare } = parts;
  for (let attempt = 1; ; attempt++) {
    try {
      const { url, expires } = await getCheckpointArchive(transport, parts, options).catch((error: unknown) => {
        // SkyRL's bare name always means sampler weights, which may share their name with a training checkpoint.
        if (kind !== "sampler_weights" || !hasStatus(error, 404, 405)) throw error;
        return getCheckpointArchiveByName(transport, bare, options);
      });
      if (/^file:/i.test(url)) throw onServersDisk(url);
      return { urls: { [ARCHIVE]: url }, expires };
    } catch (error) {
      // 503 while the archive is being built, and on SkyRL 425 while the checkpoint is being written.
      if (attempt === BUILD_ATTEMPTS || !hasStatus(error, 425, 503)) throw error;
      transport.events.log(
        "info",
        `The server is still preparing the archive. Asking again in ${BUILD_WAIT_MS / 1000} s.`,
      );
      await sleep(BUILD_WAIT_MS, options.signal);
    }
  }
}
