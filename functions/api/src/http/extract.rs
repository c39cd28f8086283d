//! Reads the parts of a request, and refuses a malformed one in the same form as any other error.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::ApiError;

pub(super) fn malformed(cause: impl ToString) -> ApiError {
    ApiError::invalid("request.invalid", cause.to_string())
}

pub(super) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        axum::extract::Path::from_request_parts(parts, state).await.map(|path| Self(path.0)).map_err(malformed)
    }
}

pub(super) struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        axum::extract::Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(malformed)
    }
}

pub(super) struct Raw(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Raw {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        super::body::read(request.into_body()).await.map(Self)
    }
}

/// A JSON body, whatever its content type says: `curl -d` calls everything a form. An empty one is `{}`.
pub(super) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let Raw(bytes) = Raw::from_request(request, state).await?;
        let text = str::from_utf8(&bytes).map_err(|_| malformed("the body is not JSON: it must be UTF-8 text"))?;
        let json = text.trim_start_matches('\u{feff}');
        let mut reader = serde_json::Deserializer::from_str(if json.is_empty() { "{}" } else { json });
        let body = serde_path_to_error::deserialize(&mut reader).map_err(misfit)?;
        reader.end().map(|()| Self(body)).map_err(not_json)
    }
}

fn not_json(error: serde_json::Error) -> ApiError {
    malformed(format!("the body is not JSON: {error}"))
}

/// Names the field that is at fault.
pub(super) fn misfit(error: serde_path_to_error::Error<serde_json::Error>) -> ApiError {
    if error.inner().is_data() { malformed(error) } else { not_json(error.into_inner()) }
}
