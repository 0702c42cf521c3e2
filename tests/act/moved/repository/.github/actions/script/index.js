new Function("fs", "env", process.env.INPUT_SCRIPT)(require("fs"), process.env);
