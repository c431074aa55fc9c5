import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/controls.css";
import "./styles/content.css";
import "./styles/table.css";
import "./styles/dialog.css";
import "./styles/chart.css";
import "./styles/timeline.css";
import "./styles/diagram.css";
import "./styles/cluster.css";

import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.body);
