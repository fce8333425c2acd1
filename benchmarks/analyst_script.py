"""What `nearleaf train` does, with pandas and scikit-learn: `python analyst_script.py FILE c45|auto MODEL`.

It holds rows out, fits on the rest, reports, refits on every row, and saves. For c45 it fits one tree and tunes
nothing, although nearleaf does. For auto it grid-searches a tree and k-NN on all cores.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import classification_report, confusion_matrix
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

file, model_type, output = sys.argv[1:]
X = pd.read_csv(file)
y = X.pop(X.columns[-1])
numbers = X.select_dtypes("number").columns
prepare = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)
tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=20, random_state=0)
model = Pipeline([("prepare", prepare), ("model", tree)])
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=min(len(X) // 5, 50_000), stratify=y, random_state=0
)
if model_type == "auto":
    grid = [
        {"model__min_samples_leaf": [2, 5, 10, 20, 50], "model__ccp_alpha": [0, 1e-4, 1e-3]},
        {
            "model": [KNeighborsClassifier()],
            "model__n_neighbors": [1, 5, 11, 21, 41],
            "model__weights": ["uniform", "distance"],
        },
    ]
    model = GridSearchCV(model, grid, n_jobs=-1).fit(X_train, y_train).best_estimator_
else:
    model.fit(X_train, y_train)
predicted = model.predict(X_test)
print(classification_report(y_test, predicted), confusion_matrix(y_test, predicted))
Path(output).write_bytes(pickle.dumps(clone(model).fit(X, y)))
