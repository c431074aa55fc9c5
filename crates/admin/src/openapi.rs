//! `/api/openapi.json`. Each route describes what is its own, and this adds what they all share.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use utoipa::PartialSchema;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use crate::Api;
use crate::blocking::blocking;
use crate::error::{ApiError, Result};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(show))
}

/// The same handlers and description at another path.
pub fn moved(mut routes: UtoipaMethodRouter<Api>, path: &str) -> UtoipaMethodRouter<Api> {
    let items = std::mem::take(&mut routes.1.paths).into_values();
    routes.1.paths.extend(items.map(|item| (path.to_owned(), item)));
    routes
}

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", security(()), responses((status = 200, body = Object)))]
async fn show() -> Result<impl IntoResponse> {
    static TEXT: OnceCell<Bytes> = OnceCell::const_new();
    let text = TEXT.get_or_try_init(|| blocking(|| document().to_string().into())).await?;
    Ok(([(CONTENT_TYPE, "application/json")], text.clone()))
}

fn document() -> Value {
    let mut document = json!(crate::api_routes().into_openapi());
    document["info"] = json!({
        "title": "Waybill",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "RabbitMQ's management routes, and Waybill's own.",
        "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
    });
    document["security"] = json!([{"password": []}, {"token": []}]);
    document["components"]["securitySchemes"] = json!({
        "password": {"type": "http", "scheme": "basic"},
        "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
    });
    document["components"]["schemas"]["ApiError"] = json!(ApiError::schema());
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(operation, method, path);
        }
    }
    document
}

fn complete(operation: &mut Value, method: &str, path: &str) {
    let segments: Vec<_> = path.trim_start_matches("/api").split('/').skip(1).collect();
    let words = segments.iter().flat_map(|segment| segment.split(|c: char| !c.is_alphabetic()));
    let words: Vec<_> = [method].into_iter().chain(words).filter(|word| !word.is_empty()).collect();
    operation["operationId"] = words.join("_").into();
    operation["tags"] = json!([segments.first()]);

    let in_path = segments.iter().filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let listed = operation["parameters"].as_array().into_iter().flatten();
    let parameters: Vec<_> =
        in_path.chain(listed.filter(|it| it["in"] != "path").cloned()).collect();
    let names: BTreeSet<_> = parameters.iter().filter_map(|it| it["name"].as_str()).collect();
    if names.contains("page_size")
        && let Some(list) = operation.pointer_mut("/responses/200/content/application~1json/schema")
        && list["type"] == "array"
    {
        *list = json!({"oneOf": [list, page_of(list)]});
    }
    operation["parameters"] = parameters.into();

    for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] = if status == "201" { "Created." } else { "Done." }.into();
        }
    }
    operation["responses"]["default"] = json!({
        "description": "Refused or failed, with the cause.",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ApiError"}}},
    });
}

fn page_of(list: &Value) -> Value {
    const COUNTS: [&str; 6] =
        ["page", "page_count", "page_size", "item_count", "filtered_count", "total_count"];
    let mut properties = json!({"items": list});
    COUNTS.iter().for_each(|name| properties[name] = json!({"type": "integer", "minimum": 0}));
    let required = [&["items"][..], &COUNTS].concat();
    json!({"type": "object", "required": required, "properties": properties})
}
