import { request } from "../base/api.js";
import { html } from "../base/preact.js";
import { lacksPermission, Problem } from "../base/problems.js";
import { Field, Form, useForm } from "../controls/form.js";
import { Notice } from "../controls/states.js";

async function check(values) {
  const [workspace, key] = [values.workspace.trim(), values.key.trim()];
  if (!/^[a-z0-9][a-z0-9_-]*$/.test(workspace)) {
    throw new Problem("A workspace's id has only a-z, 0-9, _ and -.", { field: "workspace" });
  }
  if (!/^ask_[!-~]+$/.test(key)) {
    throw new Problem("The console takes a secret key, which starts with ask_.", { field: "key" });
  }
  try {
    await request(key, "GET", `/v1/workspaces/${workspace}/stats`);
  } catch (problem) {
    if (problem.status === 401) throw new Problem("This key is unknown, or has been revoked.", { field: "key" });
    // Only a working key of this workspace is told which permission it lacks.
    if (!lacksPermission(problem)) throw problem;
  }
  return { workspace, key };
}

/** `reason` is why the last session ended, if not by choice. */
export function SignIn({ workspace = "default", reason, done }) {
  const form = useForm({ workspace, key: "" });
  return html`
    <main class="sign-in">
      <h1><img src="/assets/logo.svg" alt="" width="40" height="40" />Sign in to Pombo</h1>
      ${reason && html`<div role="alert"><${Notice} tone="warning">${reason}<//></div>`}
      <${Form} class="card padded" form=${form} submit=${check} done=${done} action="Sign in">
        <${Field} name="workspace" label="Workspace" />
        <${Field} name="key" label="Key" type="password" placeholder="ask_…" autofocus
          hint=${html`After <code>pombo up</code>, it is <code>POMBO_API_KEY</code> in <code>.pombo/env</code>. It stays in this tab until you sign out or close it.`} />
      <//>
      <a href="/docs">API reference</a>
    </main>`;
}
