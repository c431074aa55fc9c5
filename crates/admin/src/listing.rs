//! Lists as RabbitMQ's API gives them: whole or a page at a time, filtered, sorted and cut to columns.

use std::cmp::Ordering;

use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::IntoParams;
use waybill_model::Pattern;

use crate::error::{ApiError, Result};
use crate::extract::Json;

const MAX_PAGE_SIZE: usize = 500;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// From 1. With it, the answer is a page and its counts instead of an array.
    page: Option<usize>,
    /// 100 unless told, and at most 500.
    page_size: Option<usize>,
    /// Only the items with this in their names.
    name: Option<String>,
    /// Whether `name` is a regular expression.
    use_regex: Option<bool>,
    /// A field, with dots for one inside another.
    sort: Option<String>,
    sort_reverse: Option<bool>,
    /// Only these fields, with commas between them.
    columns: Option<String>,
}

impl Listing {
    /// `items` are in their usual order. Only those that are needed are rendered, off the runtime.
    pub async fn respond<T: Send + 'static, R: Serialize>(
        self,
        items: Vec<T>,
        name_of: fn(&T) -> &str,
        render: impl Fn(&T) -> R + Send + 'static,
    ) -> Result<Response> {
        let render = move |item: &T| serde_json::to_value(render(item)).unwrap_or_default();
        let work = move || self.answer(items, name_of, render).map(|it| Json(it).into_response());
        tokio::task::spawn_blocking(work).await.map_err(ApiError::unavailable)?
    }

    fn answer<T>(
        &self,
        mut items: Vec<T>,
        name_of: fn(&T) -> &str,
        render: impl Fn(&T) -> Value,
    ) -> Result<Value> {
        let total_count = items.len();
        if let Some(name) = self.name.as_deref().filter(|name| !name.is_empty()) {
            let text =
                if self.use_regex == Some(true) { name.into() } else { Pattern::escape(name) };
            let pattern = Pattern::new(&format!("(?i){text}"));
            let pattern = pattern.map_err(|error| ApiError::bad_field("name", error))?;
            items.retain(|item| pattern.matches(name_of(item)));
        }
        if let Some(field) = &self.sort {
            let pointer = format!("/{}", field.replace('.', "/"));
            let key = |item: &T| render(item).pointer(&pointer).cloned().unwrap_or_default();
            let mut keyed: Vec<_> = items.into_iter().map(|item| (key(&item), item)).collect();
            keyed.sort_by(|a, b| compare(&a.0, &b.0));
            items = keyed.into_iter().map(|(_, item)| item).collect();
        }
        if self.sort_reverse == Some(true) {
            items.reverse();
        }
        let render = |item| self.cut_to_columns(render(item));
        let Some(page) = self.page else { return Ok(items.iter().map(render).collect()) };
        let page_size = self.page_size.unwrap_or(100);
        if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(ApiError::bad_field(
                "page_size",
                format_args!("expected 1 to {MAX_PAGE_SIZE}"),
            ));
        }
        let page_count = items.len().div_ceil(page_size);
        if !(1..=page_count.max(1)).contains(&page) {
            return Err(ApiError::bad_field(
                "page",
                format_args!("expected 1 to {}", page_count.max(1)),
            ));
        }
        let shown: Vec<_> =
            items.iter().skip((page - 1) * page_size).take(page_size).map(render).collect();
        Ok(json!({
            "item_count": shown.len(), "items": shown, "page": page, "page_count": page_count,
            "page_size": page_size, "filtered_count": items.len(), "total_count": total_count,
        }))
    }

    fn cut_to_columns(&self, item: Value) -> Value {
        let Some(columns) = &self.columns else { return item };
        let mut cut = json!({});
        for column in columns.split(',') {
            if let Some(value) = column.split('.').try_fold(&item, |outer, field| outer.get(field))
            {
                *column.split('.').fold(&mut cut, |outer, field| &mut outer[field]) = value.clone();
            }
        }
        cut
    }
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    (number(a).total_cmp(&number(b)))
        .then(a.as_str().cmp(&b.as_str()))
        .then(a.as_bool().cmp(&b.as_bool()))
}
