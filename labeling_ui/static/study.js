// Refreshes the table of raters, at a long interval because its query is expensive.

import { startPolling } from "./live_updates.js";

history.replaceState(null, "", document.querySelector("[data-page]").dataset.page); // a refused form leaves its action's URL
startPolling(5000);
