"""MLflow's own server, with one more page in front of it.

MLflow keeps its mode and its table's columns in the browser. It starts in the mode for generative AI, whose
list hides every run that has a model. `/start` changes both, and then opens the page named after its #.
"""

import json

from mlflow.server.fastapi_app import app
from starlette.responses import HTMLResponse
from starlette.routing import Route

COLUMNS = [
    "tags.`gained`",
    "metrics.`gain/over_untrained`",
    "metrics.`gain/over_raw`",
    "metrics.`accuracy/test`",
]
START_PAGE = f"""<!doctype html><meta charset="utf-8"><title>MLflow</title><script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");  // it would cover the columns
const experiment = JSON.stringify([location.hash.split("/")[2]]);
const key = `MLflowLocalStorage-1.1-ExperimentPage-${{experiment}}-ReactComponentState`;
const view = JSON.parse(localStorage.getItem(key)) ?? {{}};
view.selectedColumns = [...new Set([...{json.dumps(COLUMNS)}, ...(view.selectedColumns ?? [])])];
localStorage.setItem(key, JSON.stringify(view));
location.replace("/" + location.hash);
</script>"""

app.router.routes.insert(0, Route("/start", lambda _: HTMLResponse(START_PAGE)))
