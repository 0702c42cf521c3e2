const { execFileSync } = require("child_process");
const { randomUUID } = require("crypto");
const fs = require("fs");
const path = require("path");

const env = process.env;
const text = fs.readFileSync(env.INPUT_FILE, "utf8");
fs.mkdirSync("package", { recursive: true });
fs.writeFileSync("package/packaged", `#!/bin/sh\necho packaged ${text}`, { mode: 0o755 });
fs.unlinkSync(env.INPUT_FILE);
fs.appendFileSync(env.GITHUB_OUTPUT, `size=${text.length}\n`);
fs.appendFileSync(env.GITHUB_ENV, `PACKAGED=${env.INPUT_FILE}\n`);
fs.appendFileSync(env.GITHUB_PATH, `${path.resolve("package")}\n`);

// The runner gives a step's own script a name of this form.
const script = path.join(env.RUNNER_TEMP, `${randomUUID()}.sh`);
fs.writeFileSync(script, 'echo "the action called bash on ${SLURMD_NODENAME:-the runner}"\n');
execFileSync("bash", ["-e", script], { stdio: "inherit" });
