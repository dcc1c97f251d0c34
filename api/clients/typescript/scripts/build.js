// Compiles src twice: as ES modules, and as CommonJS. Each copy has its own declarations.

import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { execPath } from "node:process";

const compiler = createRequire(import.meta.url).resolve("typescript/bin/tsc");

function compile(...options) {
  execFileSync(execPath, [compiler, "--noEmit", "false", ...options], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
compile("--outDir", "dist/esm");
compile("--outDir", "dist/cjs", "--module", "commonjs", "--moduleResolution", "node10", "--noCheck");
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
