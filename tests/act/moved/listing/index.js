const crypto = require("crypto");
const fs = require("fs");
const path = require("path");

const workspace = new RegExp(process.env.INPUT_WORKSPACE, "g");
const leftOut = [".git", ".github/workflows/ci.yml"];

function list(folder) {
  for (const name of fs.readdirSync(folder).sort()) {
    const file = path.join(folder, name);
    if (leftOut.includes(file)) continue;
    const stat = fs.lstatSync(file);
    if (stat.isSymbolicLink()) {
      console.log(`link ${file} -> ${fs.readlinkSync(file)}`);
    } else if (stat.isDirectory()) {
      console.log(`folder ${file}`);
      list(file);
    } else {
      const content = fs.readFileSync(file, "latin1").replace(workspace, "WORKSPACE");
      const digest = crypto.createHash("sha256").update(content).digest("hex").slice(0, 12);
      console.log(`${stat.mode & 0o100 ? "program" : "file"} ${file} ${digest}`);
    }
  }
}

process.chdir(process.env.GITHUB_WORKSPACE);
list(".");
