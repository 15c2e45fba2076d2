// Running a workflow from the Overview.

import { href } from "../base/address.js";

export function runWorkflow(agent, name) {
  location.hash = href("chat", "", { draft: `/${name} ` });
}
