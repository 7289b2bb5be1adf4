//! Support for caching analyses: a function's revision, and storage that lives as long as the function.

use std::any::Any;
use std::sync::OnceLock;

use super::{Attachments, Function};

/// Identifies one state of one function. Every edit changes it, except one to a name.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Revision {
    edit_count: u64,
    // These are assigned directly, so no method can count their edits.
    attachments: Attachments,
    metadata_node_count: usize,
    assumption_count: usize,
}

/// Holds the analysis manager, whose type a later crate defines. A clone is empty, since it is edited separately.
#[derive(Default, Debug)]
pub(super) struct AnalysisStorage(OnceLock<Box<dyn Any + Send + Sync>>);

impl Clone for AnalysisStorage {
    fn clone(&self) -> Self {
        AnalysisStorage::default()
    }
}

impl Function {
    /// The current revision.
    #[inline]
    pub fn revision(&self) -> Revision {
        Revision {
            edit_count: self.edit_count,
            attachments: self.origin.attachments,
            metadata_node_count: self.new_metadata_nodes.len(),
            assumption_count: self.assumed.len() + self.assumed_bits.len(),
        }
    }

    /// The function's analysis manager, which is created on first use. Every caller must name the same type `T`.
    #[inline]
    pub fn get_analysis_manager<T: Any + Send + Sync + Default>(&self) -> &T {
        let manager = self.analysis_storage.0.get_or_init(|| Box::new(T::default()));
        manager.downcast_ref().expect("a function has one type of analysis manager")
    }
}
