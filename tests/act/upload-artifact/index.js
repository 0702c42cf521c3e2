// The libraries stay outside this folder, because act copies an action whole for every step.
const fs = require("fs");
const path = require("path");
const { DefaultArtifactClient } = require(path.join(process.env.STAND_IN_MODULES, "@actions/artifact"));

const root = process.env.INPUT_PATH;
const visibleFiles = (folder) =>
  fs
    .readdirSync(folder, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith("."))
    .flatMap((entry) => {
      const full = path.join(folder, entry.name);
      return entry.isDirectory() ? visibleFiles(full) : [full];
    });

console.log(`retention-days: ${process.env["INPUT_RETENTION-DAYS"]}`);
new DefaultArtifactClient().uploadArtifact(process.env.INPUT_NAME, visibleFiles(root), root).catch((error) => {
  console.error(error);
  process.exit(1);
});
