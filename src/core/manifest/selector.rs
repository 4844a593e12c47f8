//! Reads a Kubernetes label selector.

use serde_json::json;

use crate::{
    base::Diagnostics,
    model::{Operator, Requirement, Selector},
    yaml::{Field, Shape},
};

const OPERATORS: [(&str, Operator); 4] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
];

pub fn shape(description: &'static str) -> Shape {
    let labels = Shape::map("Labels that must all have these values.")
        .keyword("additionalProperties", json!({"type": "string"}));
    let operator = Shape::one_of("How the label relates to the values.", &OPERATORS);
    let requirement = Shape::map("")
        .required("key", Shape::string("The label's name."))
        .required("operator", operator)
        .optional(
            "values",
            Shape::strings("The values, for `In` and `NotIn`."),
        )
        .rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        );
    let requirements = Shape::list("Requirements that must all hold.", requirement);
    Shape::map(description)
        .optional("matchLabels", labels)
        .optional("matchExpressions", requirements.max(100))
        .keyword("x-kubernetes-map-type", "atomic")
        .rule(
            "(has(self.matchLabels) && size(self.matchLabels) > 0) \
             || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
            "a selector needs matchLabels or matchExpressions; check their spelling",
        )
}

impl Selector {
    /// `None` if the selector is empty. Also `None` if a part has a fault, since the rest would select too much.
    pub fn read(field: &Field, found: &mut Diagnostics) -> Option<Self> {
        let mut fields = field.map(found)?;
        let mut faults = Diagnostics::default();
        let mut requirements = Vec::new();
        // Not `filled`: the value of a node's role label is the empty string.
        if let Some(labels) = fields.take("matchLabels") {
            for (key, value) in labels.pairs(&mut faults) {
                requirements.extend(value.string(&mut faults).map(|value| Requirement {
                    key: key.to_owned(),
                    operator: Operator::In,
                    values: vec![value.to_owned()],
                }));
            }
        }
        for field in fields.list("matchExpressions", &mut faults) {
            requirements.extend(Requirement::read(&field, &mut faults));
        }
        fields.finish(&mut faults);
        let is_usable = !faults.has_errors() && !requirements.is_empty();
        found.extend(faults);
        is_usable.then_some(Self(requirements))
    }
}

impl Requirement {
    fn read(field: &Field, found: &mut Diagnostics) -> Option<Self> {
        let mut fields = field.map(found)?;
        let key = fields
            .require("key", found)
            .and_then(|field| field.string(found));
        let operator = fields
            .require("operator", found)
            .and_then(|field| field.one_of(&OPERATORS, found));
        let values = fields.list("values", found);
        fields.finish(found);
        let operator = operator?;
        let needs_values = matches!(operator, Operator::In | Operator::NotIn);
        if needs_values == values.is_empty() {
            let fault = field.error("has `values` that do not fit its operator");
            found.push(fault.help("In and NotIn need `values`; Exists and DoesNotExist take none"));
        }
        let values = values
            .iter()
            .filter_map(|value| value.string(found))
            .map(str::to_owned)
            .collect();
        Some(Self {
            key: key?.to_owned(),
            operator,
            values,
        })
    }
}
