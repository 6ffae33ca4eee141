//! Endpoints on a real web framework.
