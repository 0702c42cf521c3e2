const fs = require("fs");

for (const file of process.env.INPUT_PATHS.trim().split("\n")) {
  console.log(`${file} holds ${fs.readFileSync(file, "utf8").trim()}`);
}
