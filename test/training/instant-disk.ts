import * as fs from "node:fs";

/**
 * Stands in for `node:fs/promises` in a simulation. Virtual time would run on during a real wait for the disk, and a
 * seed would no longer repeat. The files are real, but nothing is flushed.
 */
export const instantDisk = (real) => ({
  ...real,
  appendFile: async (...args) => fs.appendFileSync(...args),
  mkdir: async (...args) => fs.mkdirSync(...args),
  readFile: async (...args) => fs.readFileSync(...args),
  rename: async (...args) => fs.renameSync(...args),
  async open(...args) {
    const descriptor = fs.openSync(...args);
    return {
      stat: async () => fs.fstatSync(descriptor),
      writeFile: async (text) => fs.writeFileSync(descriptor, text),
      sync: async () => {},
      close: async () => fs.closeSync(descriptor),
    };
  },
});
