//! The `lsp` command: a language server for rule, target and program files.

mod document;
mod position;

use std::collections::HashMap;
use std::path::Path;

use clap::Args;
use lanefold::{Diagnostic, Library};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{
    DidChangeTextDocument, DidCloseTextDocument, DidOpenTextDocument, DidSaveTextDocument,
    Notification as NotificationKind, PublishDiagnostics,
};
use lsp_types::request::{Completion, GotoDefinition, HoverRequest, References, Request as _};
use lsp_types::{
    CompletionOptions, OneOf, PublishDiagnosticsParams, ServerCapabilities, TextDocumentPositionParams,
    TextDocumentSyncKind, Uri,
};
use serde_json::json;
use url::Url;

use crate::cli::Outcome;
use crate::cli::options::Rules;
use document::Document;

#[derive(Args)]
pub struct Lsp {
    #[command(flatten)]
    rules: Rules,
}

struct Server<'a> {
    options: &'a Lsp,
    built_in: Library,
    documents: HashMap<Uri, Document>,
    /// Where built-in files are written, for an editor to open.
    built_in_directory: tempfile::TempDir,
}

fn convert_connection_error(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("the connection to the editor failed: {error}"))
}

impl Lsp {
    pub fn run(&self) -> Outcome {
        let (built_in_directory, (connection, threads)) = (tempfile::tempdir()?, Connection::stdio());
        let capabilities = ServerCapabilities {
            text_document_sync: Some(TextDocumentSyncKind::FULL.into()),
            hover_provider: Some(true.into()),
            definition_provider: Some(OneOf::Left(true)),
            references_provider: Some(OneOf::Left(true)),
            completion_provider: Some(CompletionOptions {
                trigger_characters: Some(vec![".".into()]),
                ..Default::default()
            }),
            ..Default::default()
        };
        connection.initialize(json!(capabilities)).map_err(convert_connection_error)?;
        let mut server =
            Server { options: self, built_in: lanefold::library(), documents: HashMap::new(), built_in_directory };
        for message in &connection.receiver {
            let replies = match message {
                Message::Request(request)
                    if connection.handle_shutdown(&request).map_err(convert_connection_error)? =>
                {
                    break;
                }
                Message::Request(request) => vec![server.handle_request(request).into()],
                Message::Notification(notification) => server.handle_notification(&notification),
                Message::Response(_) => Vec::new(),
            };
            replies
                .into_iter()
                .try_for_each(|reply| connection.sender.send(reply))
                .map_err(convert_connection_error)?;
        }
        drop(connection);
        Ok(threads.join().map_err(convert_connection_error)?)
    }
}

fn extract_params<K: NotificationKind>(notification: &Notification) -> Option<K::Params> {
    notification.clone().extract(K::METHOD).ok()
}

impl Server<'_> {
    /// Applies a change, and returns the resulting diagnostics.
    fn handle_notification(&mut self, notification: &Notification) -> Vec<Message> {
        let publish = |uri, diagnostics| {
            let params = PublishDiagnosticsParams { uri, diagnostics, version: None };
            Notification::new(PublishDiagnostics::METHOD.into(), params).into()
        };
        let texts = if let Some(opened) = extract_params::<DidOpenTextDocument>(notification) {
            vec![(opened.text_document.uri, opened.text_document.text)]
        } else if let Some(mut changed) = extract_params::<DidChangeTextDocument>(notification) {
            Vec::from_iter(changed.content_changes.pop().map(|change| (changed.text_document.uri, change.text)))
        } else if extract_params::<DidSaveTextDocument>(notification).is_some() {
            // Any open file may import the saved one.
            self.documents.iter().map(|(uri, document)| (uri.clone(), document.text().to_owned())).collect()
        } else if let Some(closed) = extract_params::<DidCloseTextDocument>(notification) {
            self.documents.remove(&closed.text_document.uri);
            return vec![publish(closed.text_document.uri, Vec::new())];
        } else {
            Vec::new()
        };
        let mut update = |(uri, text): (Uri, String)| {
            let file = Url::parse(uri.as_str()).ok().and_then(|url| url.to_file_path().ok());
            let path = file.unwrap_or_else(|| uri.path().as_str().into());
            let previous = self.documents.remove(&uri);
            let names = || self.built_in.files().map(|file| self.built_in.source(file).name());
            let is_shipped = |name: &str| path.ends_with(Path::new("rewrite/rules").join(name));
            let is_built_in = path.starts_with(self.built_in_directory.path())
                || names().filter_map(|name| name.strip_prefix(lanefold::BUILT_IN)).any(is_shipped);
            let document =
                Document::load(&path, text, &self.built_in, &self.options.rules.files, previous, is_built_in);
            let diagnostics = document.diagnostics.clone();
            self.documents.insert(uri.clone(), document);
            publish(uri, diagnostics)
        };
        texts.into_iter().map(&mut update).collect()
    }

    fn handle_request(&self, Request { id, method, params }: Request) -> Response {
        let (directory, includes_declaration) =
            (self.built_in_directory.path(), params["context"]["includeDeclaration"] == true);
        let query = serde_json::from_value::<TextDocumentPositionParams>(params).ok();
        let query = query.and_then(|query| Some((self.documents.get(&query.text_document.uri)?, query.position)));
        match &*method {
            HoverRequest::METHOD => {
                Response::new_ok(id, query.and_then(|(document, position)| document.get_hover(position)))
            }
            Completion::METHOD => {
                Response::new_ok(id, query.map(|(document, position)| document.get_completions(position)))
            }
            GotoDefinition::METHOD => Response::new_ok(
                id,
                query.and_then(|(document, position)| document.get_definition(position, directory)),
            ),
            References::METHOD => Response::new_ok(
                id,
                query.map(|(document, position)| document.get_references(position, includes_declaration, directory)),
            ),
            _ => Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("`{method}` is not supported")),
        }
    }
}
