//! The stored objects that a write reads, found without reading them.

use meshwright_core::id::ObjectUid;
use meshwright_spec::DocumentKind;
use sqlx::PgConnection;

use crate::Result;
use crate::parameters::texts;

/// What a write names.
pub struct Scope<'a> {
    pub named: &'a [(DocumentKind, &'a str)],
    /// The key of the set that it prunes.
    pub pruned_set: Option<String>,
    /// Another team's objects do not exist for it.
    pub team: Option<&'a str>,
}

/// A query that can use `written` and `touched`: the objects in `$scope`, and those with their meshes and all members
/// of either. Its own parameters begin at `$5`.
macro_rules! with_touched {
    ($scope:expr, $rest:literal $(, $argument:expr)*) => {{
        let (kinds, names) = $scope.names();
        sqlx::query_scalar!(
            "WITH named AS (SELECT * FROM unnest($1::text[], $2::text[]) AS named (kind, name)),
             written AS (
                 SELECT uid FROM (
                     SELECT uid, team FROM named JOIN objects USING (kind, name) WHERE removed_at IS NULL
                     UNION SELECT uid, team FROM objects WHERE apply_set = $3 AND removed_at IS NULL) found
                 WHERE team = coalesce($4, team)),
             meshes AS (SELECT mesh_uid AS uid FROM written JOIN members ON cluster_uid = uid),
             touched AS (
                 SELECT uid FROM written UNION SELECT uid FROM meshes
                 UNION SELECT cluster_uid FROM members
                       WHERE mesh_uid = ANY(ARRAY(SELECT uid FROM written UNION SELECT uid FROM meshes))) " + $rest,
            &kinds,
            &names,
            $scope.pruned_set.as_deref(),
            $scope.team
            $(, $argument)*
        )
    }};
}

impl Scope<'_> {
    fn names(&self) -> (Vec<String>, Vec<String>) {
        self.named.iter().map(|(kind, name)| (kind.to_string(), (*name).to_owned())).unzip()
    }

    /// The objects to lock: those in scope, a cluster's mesh, and a mesh's members.
    pub async fn with_neighbours(&self, db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
        let query = with_touched!(
            self,
            r#"SELECT uid AS "uid!" FROM written UNION SELECT uid FROM meshes
               UNION SELECT cluster_uid FROM written JOIN members ON mesh_uid = uid"#
        );
        Ok(query.fetch_all(db).await?.into_iter().map(ObjectUid).collect())
    }

    /// The weight of all that the write reads, with the clusters `joining` a mesh. A mesh is read again for each of
    /// its members in scope, which costs time but no memory, and counts a tenth.
    pub async fn weight(&self, db: &mut PgConnection, joining: &[&str]) -> Result<i64> {
        let query = with_touched!(
            self,
            r#"SELECT coalesce(sum(weight), 0)::bigint AS "weight!" FROM (
                 SELECT weight FROM objects WHERE uid = ANY(ARRAY(
                     SELECT uid FROM touched
                     UNION SELECT uid FROM objects WHERE kind = 'Cluster' AND name = ANY($5) AND removed_at IS NULL
                                                     AND team = coalesce($4, team)))
                 UNION ALL SELECT weight / 10 FROM meshes JOIN objects USING (uid)
                 UNION ALL SELECT weight FROM named JOIN definitions USING (kind, name) WHERE team = coalesce($4, team)
                 UNION ALL SELECT weight FROM definitions WHERE $3 IS NOT NULL AND apply_set = $3
                                                            AND (kind, name) NOT IN (SELECT * FROM named)) parts"#,
            &texts(joining)
        );
        Ok(query.fetch_one(db).await?)
    }
}
