"""Several machines: PBG's lock and parameter servers, made to start, agree, and fail safely."""
