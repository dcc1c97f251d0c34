// The views of one session, with what lies over all of them.

import { html } from "../base/preact.js";
import { Dialogs } from "../controls/dialog.js";
import { Main } from "../controls/page.js";
import { Toasts } from "../controls/toasts.js";
import { Secrets } from "./secrets.js";

export const Views = ({ routes, children }) => html`
  <${Main} routes=${routes}>${children}<${Secrets} /><${Dialogs} /><${Toasts} /><//>`;
