//! Listings that AWS answers in pages.

/// A future of every item of a call, from all of its pages. It is a macro because the SDK's paginators share no trait.
macro_rules! all {
    ($call:expr) => {
        $call.into_paginator().items().send().try_collect()
    };
}

pub(crate) use all;
