// The page of a profile, or of the difference of two.
import { onChoice } from "../common/address.js";
import { byId, embedded, manageTheme } from "../common/kit.js";
import { ProfileView } from "./profile_view.js";

/** @type {import("./costs.js").ProfileViewData & { title: string }} */
const pageData = embedded();
const pageView = new ProfileView(pageData);

byId("about").textContent = `${pageData.title} · ${pageData.about}`;
byId("content").append(pageView.element);
addEventListener("keydown", (event) => pageView.handleShortcut(event));
onChoice(() => pageView.update());
manageTheme(() => pageView.update());
