//! Lists as RabbitMQ's API gives them: whole or a page at a time, filtered, sorted and cut to columns.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use utoipa::IntoParams;
use waybill_model::Pattern;

use crate::blocking::blocking;
use crate::error::{ApiError, Result};
use crate::lenient;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
const MAX_ANSWER_BYTES: usize = 128 << 20;

/// A pattern is bounded for each name, but a list has many, and others wait for its thread.
const MAX_FILTERING: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// From 1. With it, the answer is a page and its counts instead of an array.
    page: Option<usize>,
    /// 100 unless told, and at most 500.
    page_size: Option<usize>,
    /// Only the items with this in their names, in either case.
    name: Option<String>,
    /// Whether `name` is a regular expression.
    #[serde(default, deserialize_with = "lenient::optional")]
    use_regex: Option<bool>,
    /// A field, with dots for one inside another. Null is lowest, and ties keep their usual order.
    sort: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    sort_reverse: Option<bool>,
    /// Only these fields, with commas between them. The answer then lacks the others.
    columns: Option<String>,
}

/// For a route that gives one object.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Columns {
    /// Only these fields, with commas between them. The answer then lacks the others.
    columns: Option<String>,
}

/// Take one before copying a whole virtual host's state, so that only a few copies exist at once.
pub async fn turn() -> Result<SemaphorePermit<'static>> {
    static TURNS: Semaphore = Semaphore::const_new(4);
    TURNS.acquire().await.map_err(ApiError::unavailable)
}

impl Listing {
    /// `items` are in their usual order. They are rendered off the runtime.
    pub async fn respond<T: Send + 'static, R: Serialize>(
        self,
        items: Vec<T>,
        name_of: fn(&T) -> &str,
        render: impl Fn(&T) -> R + Send + 'static,
    ) -> Result<Response> {
        self.respond_with_keys(items, name_of, |_, _| None, render).await
    }

    /// Where `key_of` knows the field to sort by, only the items that are shown are rendered.
    pub async fn respond_with_keys<T: Send + 'static, R: Serialize>(
        self,
        mut items: Vec<T>,
        name_of: fn(&T) -> &str,
        key_of: fn(&T, &str) -> Option<Value>,
        render: impl Fn(&T) -> R + Send + 'static,
    ) -> Result<Response> {
        let work = move || {
            let total_count = items.len();
            if let Some(pattern) = self.pattern()? {
                let began = Instant::now();
                let has_time = || began.elapsed() < MAX_FILTERING;
                items.retain(|item| has_time() && pattern.matches(name_of(item)));
                if !has_time() {
                    return Err(ApiError::bad_field("name", "the pattern takes too long to match"));
                }
            }
            let key_of = |item: &T, field: &str| {
                key_of(item, field).or_else(|| field_of(json!(render(item)), field))
            };
            self.write(&self.sorted(&items, key_of)?, total_count, &render)
        };
        Ok(([(CONTENT_TYPE, "application/json")], blocking(work).await??).into_response())
    }

    fn pattern(&self) -> Result<Option<Pattern>> {
        let Some(name) = self.name.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let text = if self.use_regex == Some(true) { name.into() } else { Pattern::escape(name) };
        let pattern = Pattern::new(&format!("(?i){text}"));
        pattern.map(Some).map_err(|error| ApiError::bad_field("name", error))
    }

    fn sorted<'a, T>(
        &self,
        items: &'a [T],
        key_of: impl Fn(&T, &str) -> Option<Value>,
    ) -> Result<Vec<&'a T>> {
        let is_reversed = self.sort_reverse == Some(true);
        let Some(field) = self.sort.as_deref().filter(|field| !field.is_empty()) else {
            return Ok(if is_reversed {
                items.iter().rev().collect()
            } else {
                items.iter().collect()
            });
        };
        let mut keyed: Vec<_> = items.iter().map(|item| (key_of(item, field), item)).collect();
        if !keyed.is_empty() && keyed.iter().all(|(key, _)| key.is_none()) {
            return Err(ApiError::bad_field("sort", "the items have no field of that name"));
        }
        keyed.sort_by(|(a, _), (b, _)| {
            let order =
                compare(a.as_ref().unwrap_or(&Value::Null), b.as_ref().unwrap_or(&Value::Null));
            if is_reversed { order.reverse() } else { order }
        });
        Ok(keyed.into_iter().map(|(_, item)| item).collect())
    }

    fn write<T, R: Serialize>(
        &self,
        items: &[&T],
        total_count: usize,
        render: impl Fn(&T) -> R,
    ) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let Some(page) = self.page else {
            if self.page_size.is_some() {
                return Err(ApiError::bad_field("page_size", "it needs page"));
            }
            return self.write_array(&mut text, items, render).map(|()| text);
        };
        let page_size =
            within("page_size", self.page_size.unwrap_or(DEFAULT_PAGE_SIZE), MAX_PAGE_SIZE)?;
        let page_count = items.len().div_ceil(page_size);
        let shown = items.chunks(page_size).nth(within("page", page, page_count.max(1))? - 1);
        let shown = shown.unwrap_or_default();
        let counts = json!({
            "page": page, "page_count": page_count, "page_size": page_size,
            "item_count": shown.len(), "filtered_count": items.len(), "total_count": total_count,
        });
        text.extend(format!(r#"{},"items":"#, counts.to_string().trim_end_matches('}')).bytes());
        self.write_array(&mut text, shown, render)?;
        text.push(b'}');
        Ok(text)
    }

    /// One item at a time, since a tree of values takes many times the memory of its text.
    fn write_array<T, R: Serialize>(
        &self,
        text: &mut Vec<u8>,
        items: &[&T],
        render: impl Fn(&T) -> R,
    ) -> Result<()> {
        text.push(b'[');
        for (position, item) in items.iter().enumerate() {
            text.extend((position > 0).then_some(b','));
            match &self.columns {
                Some(columns) => {
                    serde_json::to_writer(&mut *text, &cut(&json!(render(item)), columns))
                }
                None => serde_json::to_writer(&mut *text, &render(item)),
            }
            .map_err(ApiError::unavailable)?;
            if text.len() > MAX_ANSWER_BYTES {
                let reason = format_args!("the answer would have over {MAX_ANSWER_BYTES} bytes");
                return Err(ApiError::bad_field("page", format_args!("{reason}: ask for pages")));
            }
        }
        text.push(b']');
        Ok(())
    }
}

impl Columns {
    pub fn of(&self, item: impl Serialize) -> Response {
        match &self.columns {
            Some(columns) => axum::Json(cut(&json!(item), columns)).into_response(),
            None => axum::Json(item).into_response(),
        }
    }
}

fn within(field: &str, number: usize, max: usize) -> Result<usize> {
    let refusal = || ApiError::bad_field(field, format_args!("expected 1 to {max}"));
    (1..=max).contains(&number).then_some(number).ok_or_else(refusal)
}

/// `None` if not even its outermost part is there.
fn field_of(mut item: Value, field: &str) -> Option<Value> {
    let mut parts = field.split('.');
    let outermost = item.get_mut(parts.next()?)?;
    Some(
        parts
            .try_fold(outermost, |outer, part| outer.get_mut(part))
            .map_or(Value::Null, Value::take),
    )
}

/// As in RabbitMQ, a column that an item lacks is left out.
fn cut(item: &Value, columns: &str) -> Value {
    let mut cut = json!({});
    for column in columns.split(',') {
        if let Some(value) = column.split('.').try_fold(item, |outer, field| outer.get(field)) {
            *column.split('.').fold(&mut cut, |outer, field| &mut outer[field]) = value.clone();
        }
    }
    cut
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    (number(a).total_cmp(&number(b)))
        .then(a.as_str().cmp(&b.as_str()))
        .then(a.as_bool().cmp(&b.as_bool()))
}
